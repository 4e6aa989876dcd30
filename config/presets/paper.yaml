# The XAMT paper's settings. Its method has no fixed cases beyond the canonical ones.
tolerance: {kind: absolute, absolute: 0.001}
sweeps: {signatures: 0}
search: {strategy: guided, seconds: 60, delta: 0.001, restart_after: 20, parts: 16}
