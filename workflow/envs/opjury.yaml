# For `--sdm conda`: what jobs import, at the releases in requirements.txt. The libraries under test are not in it.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - docker==7.2.0
      - filelock==4.7.0
      - h5py==3.16.0
      - jinja2==3.1.6
      - ml-dtypes==0.5.4
      - more-itertools==11.2.1
      - mpmath==1.4.1
      - numpy==2.4.6
      - packaging==25.0
      - pandas==3.0.6
      - psutil==7.2.2
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - ruamel-yaml==0.19.1
      - scipy==1.17.1
      - typer==0.29.5
      - uv==0.13.15
