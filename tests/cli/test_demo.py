import json
import re


def test_the_clicks_end_better_than_cosine(oml):
    demo = oml.start("demo", "--stream", "clicks")
    rows = []

    def is_better():
        rows[:] = re.findall(r"([\d.]+)% +([\d.]+)% #+ +better", demo.log)
        return rows and float(rows[-1][1]) > float(rows[-1][0]) + 10

    demo.until(is_better, "a gain of ten points")
    assert demo.stop() == 0


def test_it_prints_as_many_events_as_were_asked_for(oml):
    lines = oml("demo", "--stream", "clicks", "--events", 150).stdout.splitlines()
    assert len(lines) == len(set(lines)) == 150
    assert json.loads(lines[-1]).keys() == {"x", "shown", "clicked"}
