"""What `audit --model` adds: an embedding of each image, and the wrong labels and edited copies that those show."""
