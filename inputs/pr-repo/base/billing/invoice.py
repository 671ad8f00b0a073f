"""An invoice and its totals."""

from dataclasses import dataclass, field
from datetime import date

from billing.discounts import line_total
from billing.money import format_cents, percent_of
from billing.terms import due_date


@dataclass
class Invoice:
    issued: date
    tax_percent: int = 0
    lines: list = field(default_factory=list)

    def add(self, item, unit_cents, quantity):
        if quantity < 1:
            raise ValueError(f"quantity of {item} must be positive")
        self.lines.append((item, unit_cents, quantity))

    def subtotal(self):
        total = 0
        for _, unit_cents, quantity in self.lines:
            total += line_total(unit_cents, quantity)
        return total

    def total(self):
        return self.subtotal() + percent_of(self.subtotal(), self.tax_percent)

    def summary(self):
        return f"{format_cents(self.total())} due {due_date(self.issued)}"
