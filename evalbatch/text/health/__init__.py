"""What goes wrong in a reply, whatever was asked: it breaks off, refuses, loops or leaks."""
