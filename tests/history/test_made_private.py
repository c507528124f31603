"""What becomes of findings and messages when their column is made private."""

from healthlib.model.findings import Finding
from healthlib.model.messages import Delivery
from healthlib.notify.routing import MAX_SEPARATE
from tests.support.shop import rows_of


def test_the_typical_size_of_many_values_stays(project, shop):
    shop.morning(24)
    shop.morning(25, cents=[25])
    shop.configure('private = ["amount"]')
    figures = {finding.metric: finding.value for finding in project.monitor().history.get(Finding)}
    assert 1500 < figures.pop("magnitude") < 2500  # of a lognormal(3, 0.4), times 100
    assert figures.get("max") is figures.get("mean") is None


def test_rewritten_days_stay_open_with_no_further_message(shop):
    def rows(last, rewritten):
        frame = rows_of(0, last)[["day", "n", "id"]]
        return frame.assign(grade=(frame.id % 3 + 1).mask(frame.n.isin(rewritten), 1))

    shop.morning(24, rows(24, []))
    assert shop.morning(25, rows(25, [5, 6, 7])) == 1
    shop.configure('private = ["grade"]')
    assert (shop.morning(26, rows(26, [5, 6, 7])), shop.titles) == (1, ["is unwell"])
    scrubbed = [finding["message"] for finding in shop.findings if finding["value"] is None]
    assert scrubbed and all(message.endswith("The values of grade are private.") for message in scrubbed)


def test_a_message_about_many_tables_loses_the_line_in_every_copy(project, webhook):
    names = [f"t{number}" for number in range(MAX_SEPARATE + 2)]
    config = "".join(f'[tables.{name}]\nfile = "{name}.parquet"\ntime_column = "day"\n' for name in names)
    project.configure(config)
    for last in (19, 20):
        rows = rows_of(0, last, cents=[20], empty_column=[20])
        for name in names:
            rows[["day", "amount" if name == "t0" else "coupon"]].to_parquet(project.folder / f"{name}.parquet")
        project.alert(last)
    assert "100 times" in webhook.texts[0]
    project.configure(config.replace("time_column", 'private = ["amount"]\ntime_column', 1))
    previews = [sent.preview for sent in project.monitor().history.get(Delivery)]
    assert len(previews) == len(names)
    assert all("coupon" in preview and "100 times" not in preview for preview in previews)


def test_a_typical_size_that_was_one_value_goes(project, shop):
    for last in (24, 25):
        rows = rows_of(0, last)
        shop.morning(last, rows.assign(amount=rows.amount.mask(rows.n < 25, 51_234.0)))
    assert "51234" in project.stored_text()
    shop.configure('private = ["amount"]')
    findings = project.monitor().history.get(Finding)
    assert "magnitude" in {finding.metric for finding in findings}
    assert "51234" not in str(findings).replace(",", "")
