"""What the actual times of finished work say about the profile, and the changes that follow."""
