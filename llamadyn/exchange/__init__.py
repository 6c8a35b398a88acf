"""One guarded request's life: attempt, verdict, remedy, next attempt."""
