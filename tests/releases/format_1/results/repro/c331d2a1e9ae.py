# demo.log crashes (SIGABRT) when `x` holds np.nan (demo 1.0). The process dies of SIGABRT: Check failed: !isnan(x). An
# input that is not valid should raise an ordinary exception. Orion's rule 6 (corner values in a tensor) made this
# input.
import numpy as np
import sys; sys.path.insert(0, '@PROJECT@')
import demo

t0 = np.array([[np.nan, np.nan], [np.nan, np.nan]], dtype="float32")
try:
    demo.log(t0)
except Exception as error:  # an ordinary exception is a fine answer
    print(error)
