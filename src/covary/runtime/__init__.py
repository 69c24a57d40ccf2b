"""What the machine offers: devices, threads, memory, files and the terminal."""
