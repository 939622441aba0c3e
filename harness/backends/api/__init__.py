"""Hosted models, through the openai SDK: OpenAI itself or any compatible server."""
