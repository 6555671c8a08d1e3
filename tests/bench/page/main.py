import measure

await measure.run_group()
