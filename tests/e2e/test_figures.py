"""The chart shows what the tables say, and nothing else."""

import re
import sys
from xml.etree import ElementTree

import pytest

from harness import ROOT

sys.path.append(str(ROOT))
from bench import chart, common

PAGE = common.PERFORMANCE_PAGE.read_text()
DRAWN = common.PERFORMANCE_PAGE.with_suffix(".svg").read_text()
RACES = re.findall(
    r"^\| ([^|]+) \| `(\w+)` \| [\d.,]+ \| [^|]+ \| [\d.,]+ \| ([\d.]+) \(([\d.]+)–([\d.]+)\) \|$",
    PAGE,
    re.M,
)


def test_the_chart_is_up_to_date():
    assert chart.draw(chart.read_ratios(PAGE)) == DRAWN


def test_each_race_has_one_bar_of_its_length():
    shapes = list(ElementTree.fromstring(DRAWN))
    bars = [each for each in shapes if each.get("x") == str(chart.LEFT) and "rect" in each.tag][1:]
    unit = chart.WIDTH / max(float(race[4]) for race in RACES)
    assert len(bars) == len(RACES) > 20
    for bar, (_, precision, median, lowest, highest) in zip(bars, RACES, strict=True):
        assert float(lowest) <= float(median) <= float(highest)
        assert bar.get("fill") == chart.COLOURS[precision]
        assert float(bar.get("width")) == pytest.approx(float(median) * unit, abs=0.1)


def test_another_table_of_the_same_width_gives_no_bar():
    rows = [["1B", "`int8`", "1", "2", "3", "1.50 (1.40–1.60)"]]
    assert not chart.read_ratios(common.table(["Shape", *common.CELL_COLUMNS[1:]], rows) + "\n")
    assert chart.read_ratios(common.table(common.CELL_COLUMNS, rows) + "\n") == {
        "1B": {"int8": (1.5, 1.4, 1.6)}
    }


def test_a_ratio_compares_the_runs_of_one_round():
    ours, theirs = common.Median([2, 30, 4, 5, 6]), common.Median([1, 10, 4, 2, 3])
    assert common.ratio(ours, theirs) == "2.00 (1.00–3.00)"
