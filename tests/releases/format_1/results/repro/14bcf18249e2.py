# demo.log crashes (SIGABRT) on float32 nan (demo 1.0). A call should return or raise an ordinary exception, whatever
# its input.
import numpy as np
import sys; sys.path.insert(0, '@PROJECT@')
import demo

t0 = np.array([np.nan], dtype="float32")
try:
    print(demo.log(t0))
except Exception as error:  # an ordinary exception is a fine answer
    print(error)
