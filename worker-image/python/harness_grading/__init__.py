"""Runs a teacher's tests in one sandbox against a student's code in another.

`kinds`, `mirror`, `peer` and `folders` serve both sides. `student` runs beside the student's code
and is trusted with nothing; these five import little, since each student pays for their start.
All other modules run only in the referee's sandbox.
"""
