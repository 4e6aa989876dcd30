# The newest releases for Python 3.11, in December 2026. Paddle and Chainer have none since the XAMT paper's.
libraries:
  torch: {version: "2.16.0"}
  tensorflow: {version: "2.22.0"}
  keras:
    version: "3.16.0"
    requires: [tensorflow-cpu==2.22.0, scipy]
    cuda: {requires: ["tensorflow[and-cuda]==2.22.0", scipy]}
  jax: {version: "0.10.2"}
  mindspore: {version: "2.10.0"}
