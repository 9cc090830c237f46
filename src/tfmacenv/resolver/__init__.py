"""From a Target, the Matrix and a Spec to a Plan, or the reason why none fits. Offline."""
