"""What everything needs: errors, files, threads and memory."""
