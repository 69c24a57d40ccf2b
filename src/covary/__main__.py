from covary.cli import app

app(prog_name="covary")
