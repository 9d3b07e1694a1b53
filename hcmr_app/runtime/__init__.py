"""Running a job: the runner, the coordinator and the nodes."""
