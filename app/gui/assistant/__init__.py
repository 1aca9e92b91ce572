"""The assistant's sheets and views, which its pages share."""
