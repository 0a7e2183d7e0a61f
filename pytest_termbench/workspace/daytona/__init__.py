"""The `daytona` back end: a cloud sandbox for each workspace, through Daytona's SDK for its platform v2.

The service builds each image from one Dockerfile, which has the supervisor's runtime as a stage (recipe.py). In the
sandbox, `supervisor/container.py` does what an engine would. Its standard streams are the channel (channel.py).
"""
