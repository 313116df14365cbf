"""Sections of text, tables and charts, written as HTML, CSV, PNG and PDF."""
