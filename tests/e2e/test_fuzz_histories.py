"""Random histories of runs, merges, marks, kills and changed kernels, against a model of what is open.

LASTBIT_HISTORIES=N plays N of them.
"""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from changing_kernel import (
    PLUGIN,
    bugs_shown_by,
    edit,
    fuzz_words,
    mark,
    reported_cases,
    with_bugs,
    write_own_case,
)
from conftest import LASTBIT, read_json

STEPS = 40
NARROW_BUGS = ["tail", "overflow", "five-rows", "six-cols"]
NO_RESULT = {"refuses", "unloadable"}
PLUGINS = ["one/kernel.so", "two/kernel.so"]
SHAPE = ("rows=1,2,3,4,5,6", "cols=1,2,3,4,5,6")


def cases_in(folder):
    return sorted(Path(folder).glob("findings/*.json"))


def is_marked(path):
    return "known_failure" in read_json(path)


def marked_bugs(folder):
    return {bug for path in cases_in(folder) if is_marked(path) for bug in bugs_shown_by(path)}


class History:
    """The model reads saved cases and exit statuses, and none of lastbit's own records."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shards = self.random.choice([["all", "all"], ["shard-1", "shard-2"]])
        self.kernels = {plugin: set() for plugin in PLUGINS}
        # For each plugin, what a run has seen and no run has been without since.
        self.open = {plugin: set() for plugin in PLUGINS}
        self.ran_since_merge = False
        self.last_run_refused = False
        self.reported = set()  # The names of shrunk cases.
        self.marks = {}  # By name: whether the user's last edit left a mark.
        self.just_edited = set()  # An edit that is undone before any merge is no edit.
        self.written = {}  # By path: the user's own cases.
        self.steps = []

    def run(self, words, bugs=(), kill=False):
        """The status, or None if it was killed."""
        with open("printed.txt", "w") as printed:
            command = [LASTBIT, *map(str, words)]
            process = subprocess.Popen(command, stdout=printed, stderr=printed, env=with_bugs(*bugs))
        try:
            status = process.wait(2 ** self.random.uniform(-8, -2) if kill else 600)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            assert kill
            status = None
        self.steps.append(f"{' '.join(map(str, words))} with {sorted(bugs)}: {status}")
        self.require(status in (None, 0, 1, 2), "it crashed")
        return status

    def require(self, condition, complaint):
        assert condition, "\n".join([*self.steps, Path("printed.txt").read_text(), complaint])

    def change_kernel(self):
        narrow = set(self.random.sample(NARROW_BUGS, self.random.choice([0, 0, 1, 1, 2])))
        total = {self.random.choice(["everywhere", "crashes", *sorted(NO_RESULT)])}
        self.kernels[self.pick_plugin()] = narrow if self.random.random() < 0.7 else total

    def pick_plugin(self):
        return self.random.choices(PLUGINS, [4, 1])[0]

    def fuzz(self, shard=None, plugin=None, kill=False):
        shard = shard or self.random.choice([1, 2])
        plugin = plugin or self.pick_plugin()
        folder, bugs = self.shards[shard - 1], self.kernels[plugin]
        place = ["--corpus", folder, "--shard", f"{shard}/2"]
        # A crash costs a new process, and every case shows this one.
        cases = 5 if "crashes" in bugs else 150
        before = cases_in(folder)
        words = fuzz_words(*place, plugin=plugin, shape=SHAPE, cases=cases, seed=self.random.randrange(2**32))
        status = self.run(words, bugs, kill)
        self.last_run_refused = status is not None and "refuses" in bugs
        if bugs & NO_RESULT:
            self.require(status != 0, "it passed, though nothing ran")
            return
        self.ran_since_merge = True
        self.open[plugin] &= bugs
        if status is None:
            for shown in (bugs_shown_by(path) & bugs for path in cases_in(folder) if path not in before):
                self.open[plugin] |= shown if len(shown) == 1 else set()
            return
        self.open[plugin] |= bugs
        self.reported |= {path.name for path in reported_cases()}
        unmarked = bugs - marked_bugs(folder)
        self.require((status == 1) == bool(unmarked), f"the unmarked bugs are {unmarked}")
        self.require(bugs or status == 0, "a right kernel did not pass")

    def merge(self, kill=False):
        sources = [folder for folder in self.shards if folder != "all" and Path(folder, "runs").exists()]
        status = self.run(["merge", *sources, "--corpus", "all"], kill=kill)
        if status == 0:
            unmarked = set().union(*self.open.values()) - marked_bugs("all")
            self.require(not unmarked, f"it passed with {unmarked} open")
            self.require(self.ran_since_merge and not self.last_run_refused, "it passed, though nothing ran")
        if status is None:
            return status
        self.ran_since_merge = False
        self.just_edited.clear()
        for name, has_mark in self.marks.items():
            self.require(is_marked(Path("all/findings", name)) == has_mark, f"the edit of {name} was lost")
        merged = {path.read_text() for path in cases_in("all")}
        for path, contents in self.written.items():
            self.require(contents in merged or path.parts[0] not in sources, f"{path} was not merged")
        return status

    def toggle_mark(self):
        folders = sorted({*self.shards, "all"})
        cases = [path for folder in folders for path in cases_in(folder) if path.name in self.reported]
        cases = [path for path in cases if len(bugs_shown_by(path)) == 1]
        cases = [path for path in cases if path not in self.written and path not in self.just_edited]
        if not cases:
            return
        path = self.random.choice(cases)
        self.just_edited.add(path)
        time.sleep(0.02)  # File times are coarse, and order the edits.
        self.marks[path.name] = not is_marked(path)
        if not self.marks[path.name]:
            edit(path, known_failure=None)
        elif self.random.random() < 0.5:
            mark(path)
        else:
            mark(path, kind="crash" if bugs_shown_by(path) == {"five-rows"} else "wrong-value")
        self.steps.append(f"marked {path}: {self.marks[path.name]}")

    def add_own_case(self):
        path = Path(self.random.choice(self.shards), "findings/mine.json")
        if not path.exists():
            self.written[path] = write_own_case(path, self.random.randint(1, 6), self.random.randint(1, 6))
            self.steps.append(f"wrote {self.written[path]} to {path}")

    def play(self):
        actions = {
            self.change_kernel: 4,
            self.fuzz: 7,
            self.merge: 5,
            self.toggle_mark: 4,
            self.add_own_case: 1,
            lambda: self.fuzz(kill=True): 3,
            lambda: self.merge(kill=True): 1,
        }
        self.fuzz()
        for _ in range(STEPS):
            self.random.choices(list(actions), list(actions.values()))[0]()
            for path, contents in self.written.items():
                self.require(path.exists() and path.read_text() == contents, f"{path} was lost")

        self.kernels = {plugin: set() for plugin in PLUGINS}
        for shard in (1, 2):
            for plugin in PLUGINS:
                self.fuzz(shard, plugin)
        self.require(self.merge() == 0, "right kernels did not pass")


@pytest.mark.parametrize("seed", range(int(os.environ.get("LASTBIT_HISTORIES", "8"))))
def test_no_history_passes_with_a_bug_open_or_with_nothing_run(lastbit, seed):
    for plugin in PLUGINS:
        Path(plugin).parent.mkdir()
        shutil.copy(PLUGIN, plugin)
    History(seed).play()
