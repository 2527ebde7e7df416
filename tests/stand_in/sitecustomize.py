"""Replaces the builtin operator in a worker process: see the fixture `stand_in_builtin`."""

import os

import numpy as np

from ort_treeop.runtime.session import Session, SessionError

BEHAVIOUR = os.environ["STAND_IN_BUILTIN"]
load, run = Session.__init__, Session.run


def load_stand_in(self, model, *, plugin=True, **settings):
    self.behaviour = "right" if plugin else BEHAVIOUR
    if self.behaviour == "refuses":
        raise SessionError("load", "no such operator")
    if self.behaviour == "crashes":
        os.abort()
    load(self, model, **settings)


def run_stand_in(self, feeds, outputs=None):
    results = run(self, feeds, outputs)
    if self.behaviour == "caps scores at 0.5":
        results[-1] = np.minimum(results[-1], 0.5)
    return results


Session.__init__, Session.run = load_stand_in, run_stand_in
