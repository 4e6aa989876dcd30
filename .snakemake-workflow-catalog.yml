usage:
  mandatory-flags:
    desc: >-
      The Snakefile imports the opjury package and reads the files beside it. So run it from a checkout, installed with
      `pip install -e .`, and not as a remote module. The libraries under test get environments of their own.
    flags: ""
  software-stack-deployment:
    conda: false  # workflow/envs/ has one, which has never been run
    apptainer: false
    apptainer+conda: false
  report: true
