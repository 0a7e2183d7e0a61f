"""The back end for Kubernetes: a pod for each workspace.

A container engine still builds the images (images.py). A pod (manifest.py) first copies the supervisor's runtime into
a volume and, if it is to have none, removes its network. Its container `workspace` then has the supervisor as PID 1,
and its container `helper` holds the stream to it. Every pod belongs to the run's lease (lease.py).

The official client reads the kubeconfig, logs in and connects. Objects are plain JSON, which is how the user's
template comes, and a stream's frames are read here, as the client's reader keeps all output and cannot share its socket
with a writing thread.
"""
