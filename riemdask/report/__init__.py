"""Present results: as text, as tables and as HTML pages."""
