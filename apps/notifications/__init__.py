"""What gShare tells people, in their inbox and by email."""
