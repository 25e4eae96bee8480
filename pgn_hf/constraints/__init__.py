"""What an output may say."""
