"""The numbers that were chosen by their score on real tables. `python -m benchmarks.constants` chooses them again."""

# The range: see checks/ranges/expected.py and course.py.
GAIN = 0.8  # weekdays get their own levels, and the level follows the latest days, if this share of variation is left
CLEAN_STEP = 3.0  # a step is this many times the variation on either side of it
CORE = 0.15  # of the days at each end lie outside the core of a series
FREQUENT = 0.05  # this share of days beyond the core is of the tail however far out, or a habit would alert each time
TRIM = 0.03  # the furthest of this share never are, or one fault would hide the next
GAP = 3.0  # nor is a day this many times further out than the one before: repeated faults would pass for variation
TAIL_CAP = 2.5  # the tail of rows or sums counts up to this many cores, so that an outage widens no range
LOPSIDED = 0.4  # one side of a range is at least this share of the other, as nine weeks may stray to one side by chance
REACH = 0.9  # a lone series may stray this many times its core and its tail together
SHORT_PAST = 8.0  # a past of this many days has shown half of its range
WITH_OTHERS = 2.0  # a segment or a group may stray this many times as far as the other rows did that day
DAYS_GAIN = 3.0  # a total to date may gain this many times what it does on its best days
SIGMAS = 3.0  # of sampling noise
MANY = 0.125  # the range grows by this power of the number of series

# Alerts and notices: see checks/ranges/edges.py and forecast.py. Severity is 1 at the edge of the range.
SHARP_SEVERITY = 1.35  # from which lost rows, more nulls and their like are an alert
CLEAR_SEVERITY = 2.0  # from which any other change is
STRAY_ROWS = 2.5  # so few rows put no figure outside its range
FEW_ROWS = 4.5  # and what fewer than these explain is a notice
PRECEDENT = 3.0  # so is what goes less than this many times as far as a sibling has lately strayed
STEADY_RANGE = 0.7  # a sum whose range reaches further down, about to half, needs a clear severity too
RECOVERY = 0.6  # after days of harm, a series must come back within this share of its range
WIDENING = 2.0  # of a range on a holiday, or while a table is judged before it has learnt

# Floors: the smallest change that matters, on the metric's scale.
ROWS_FLOOR = 0.15
SUM_FLOOR = 0.08  # twice that for one group
TOTAL_FLOOR = 0.02  # by which a total that has only risen may fall
COMPARISON_FLOOR = 0.025
MISSING_FLOOR = 0.07
JUNK_FLOOR = 0.1
FORM_FLOOR = 0.2
MIX_FLOOR = 0.3
LOSS_FLOOR = 0.26  # of a value's usual share
HOURS_FLOOR = 0.45  # of the usual share of some hours
SIZE_FLOOR = 0.12
SPREAD_FLOOR = 0.05
VARIETY_FLOOR = 0.5
EXTREME_FLOOR = 1.5
LENGTH_FLOOR = 0.08
TIME_FLOOR = 0.05
RELATION_FLOOR = 0.15
SEGMENT_SHARE_FLOOR = 0.5
SEGMENT_FLOORS = 5.0  # for an average, a segment's floor is this many times that of the whole column
VALUE_MIX_FLOOR = 3.0
RELATION_LEVERAGE = 4.0  # how far one odd row can move a relation, times its rows
