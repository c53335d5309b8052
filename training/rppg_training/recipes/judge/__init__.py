"""The recipe of the judge: film trials with known answers, read them as the runtime does, and fit."""
