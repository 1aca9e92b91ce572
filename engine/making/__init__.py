"""Making a pack: from a file, a folder of documents, a sentence or a simulator. Each way ends in a draft."""
