# The releases of the Orion paper's Table 7.
only_libraries: [torch, tensorflow]
libraries:
  torch:
    version: "1.13.1"
    requires: [expecttest, "numpy<2", scipy]
    # It has no torch.signal yet.
    namespaces: [torch, torch.special, torch.linalg, torch.fft, torch.nn.functional, torch.Tensor, torch.nn]
  tensorflow: {version: "2.13.0"}
