"""The F0 tracker."""
