"""What every stage runs on: kernel compilation, threads, files and the console."""
