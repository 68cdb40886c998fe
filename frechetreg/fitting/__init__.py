"""The contracts of estimators and weight rules, and what turns a rule and a space into fits."""
