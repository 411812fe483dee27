"""Figures to text: the terminal, Markdown, JUnit, tables and HTML. Users' text stays text in all of them."""
