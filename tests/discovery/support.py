"""A caller, and agents that only it may call."""

from tests.tasks.support import Stage
from waypost import Skill

INSPECT = Skill("quality_check", "检测产品表面的划痕和裂纹", name="产品质检", tags=["制造", "QA"])
TRANSLATE = Skill("translate_text", "Translates documents between languages", tags=["Text"])
SUMMARISE = Skill("summarize_report", "Condenses a long report into its key points", tags=["Text", "Reports"])


class Market(Stage):
    async def __aenter__(self):
        self.name = await self.agent(allowed_callers=["user:nobody"])
        self.caller = await self.client_of(self.name)
        return self

    async def offer(self, *skills, **registration):
        return await self.agent(skills=skills, allowed_callers=[self.name], **registration)

    async def found(self, *query, **filters):
        return [found.skill.skill_id for found in await self.caller.search_skills(*query, **filters)]

    async def chosen(self, count, data=None, **submission):
        """The agents that get this many quality checks."""
        if data is None and not submission:
            data = {}
        return [
            (await self.caller.submit_task(input=data, skill=INSPECT.skill_id, **submission)).agent_type
            for _ in range(count)
        ]
