"""What commands read and write in the user's repository."""
