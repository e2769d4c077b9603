# Replaying a capture.
