"""Selection of terms by individually penalised ridge (Tucker, Wu and Müller 2023)."""
