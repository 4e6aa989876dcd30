# One library's image. The `environment` rule fills `library/` from the files in requirements/.
ARG BASE
FROM $BASE
ARG PYTHON
COPY prepare.sh /
RUN sh /prepare.sh $PYTHON
COPY library /opt/library
