# The findings that `opjury gate` lets pass. An entry has an `id`, or a `match` on any of library, api, operation, kind,
# verdict and dtype. It has a `reason`, and may have `versions`, such as ">=2.12,<2.14", and an `upstream` link.
format: 1
findings:
  - id: 28a287407ee4
    title: demo.tanh returns 1.0050053012235978 instead of 0.9950547536867305 for float64 3.0
    reason: In the baseline of demo 1.0.
  - id: 569e78de8611
    title: demo.exp has the gradient 2.0 instead of 1.0 for float32 0.0
    reason: In the baseline of demo 1.0.
  - id: 14bcf18249e2
    title: demo.log crashes (SIGABRT) on float32 nan
    reason: In the baseline of demo 1.0.
  - id: c331d2a1e9ae
    title: demo.log crashes (SIGABRT) when `x` holds np.nan
    reason: In the baseline of demo 1.0.
