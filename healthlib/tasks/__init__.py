"""What a user asks for: a folder or a file each."""
