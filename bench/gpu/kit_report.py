"""A pytest plugin that keeps a step's result up to date, since the step may be stopped."""

import json
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kit-report", type=Path, help="the JSON file to write")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # xdist's workers report to their controller.
        config.pluginmanager.register(Report(config.getoption("--kit-report")))


class Report:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._result: dict[str, Any] = {"passed": {}, "skipped": [], "failed": {}}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed and report.when == "call":
            self._result["passed"][report.nodeid] = round(report.duration, 1)
        self._note(report)

    def _note(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        if report.failed:
            self._result["failed"][report.nodeid] = report.longreprtext + report.capstderr
        elif report.skipped:
            self._result["skipped"].append(report.nodeid)
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self._result, indent=1) + "\n")
        draft.replace(self._path)
