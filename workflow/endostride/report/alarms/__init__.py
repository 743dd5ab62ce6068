"""Works out what a probe's yes/no answers would detect, and cost, as alarms during a video."""
