"""Invoices for a wholesale shop."""
