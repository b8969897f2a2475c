"""Posts the events of tasks to the URLs that their submitters give."""
