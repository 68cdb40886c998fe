"""pyfrechet's forest on distributions, for `prediction.py`. It runs in an environment of its own."""

import sys
import time

import numpy as np
from pyfrechet.metric_spaces import MetricData, Wasserstein1D
from pyfrechet.regression.bagged_regressor import BaggedRegressor
from pyfrechet.regression.trees import Tree

x, y, new = np.load(sys.argv[1]).values()
np.random.seed(0)  # noqa: NPY002
start = time.process_time()
forest = BaggedRegressor(Tree("greedy", "medoid", mtry=x.shape[1] // 3), n_estimators=100, n_jobs=1)
fits = forest.fit(x, MetricData(Wasserstein1D(), y)).predict(new).data
np.savez(sys.argv[1], fits, time.process_time() - start)
