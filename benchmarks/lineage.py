"""What reading the lineage adds to a run at worst: where a fault lies above all of 200 models.

Usage: python -m benchmarks.lineage
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import report, run, side_by_side
from tests.support.models import manifest_of

COLUMNS = [f"field_{number}" for number in range(20)]
LOAD = "import sys; from healthlib.config import load; config = load(sys.argv[1])"
FOLLOW = "; assert all(len(config.lineage.below('m0', x)) == len(config.tables) - 1 for x in (None, 'amount'))"


def model(number: int) -> str:
    """In dbt's usual style. Each reads two earlier ones."""
    cleaned = ", ".join(f"coalesce(trim({name}), 'none {number}') as {name}" for name in COLUMNS[:5])
    return f"""
        with orders as (select * from {{m{(number - 1) // 2}}}),
        lines as (select id, sum(amount) as total, count(*) as items from {{m{number // 3}}} where kept group by 1),
        cleaned as (select id, day, kept, amount, {cleaned}, {", ".join(COLUMNS[5:])} from orders),
        final as (
            select cleaned.*, case when lines.items > 1 then lines.total else 0 end as basket,
                row_number() over (partition by cleaned.day order by cleaned.id) as place
            from cleaned left join lines on cleaned.id = lines.id
        )
        select * from final
    """


def main(folder: Path, models: int, repeats: int) -> None:
    manifest = manifest_of({f"m{number}": model(number) if number else "select 1" for number in range(models)})
    (folder / "lineage.json").write_text(json.dumps(manifest))
    config = folder / "lineage.toml"
    config.write_text('[sources.shop]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "lineage.json"\nsource = "shop"\n')
    runs = [lambda code=code: run(sys.executable, "-c", code, config) for code in (LOAD + FOLLOW, LOAD)]
    followed, loaded = side_by_side(runs, repeats)
    report(f"A config and the lineage of {models} models", followed, "the config alone", loaded)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), 200, 5)
