"""What is asked of a cluster: layers, images and tasks, their generators and their readers."""
