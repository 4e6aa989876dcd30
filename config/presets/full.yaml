# Every operation in the catalog.
sweeps: {signatures: 24, values: 8192, parts: 2}
search: {cases: 96, parts: 1}
