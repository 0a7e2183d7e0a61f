"""A Compose project as one pod.

The file is read and vetted as for Docker. Each service is a container with a supervisor of its own, through which we
start its command in Compose's order, run its health check and reach its files: a pod alone has no order, and an
image need have no shell or tar. The services share the pod's network, so all their names lead to loopback.
"""
