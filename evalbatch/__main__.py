from evalbatch.cli import start

start()
